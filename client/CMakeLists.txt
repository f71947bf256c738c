# The libraries baton::baton and baton::relay: static, unless BUILD_SHARED_LIBS is set. Build this
# directory alone, or take it with FetchContent (SOURCE_SUBDIR client) or add_subdirectory.
cmake_minimum_required(VERSION 3.18)

get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}" DIRECTORY)
file(STRINGS "${root}/common/include/baton_result.h" version REGEX "define BATON_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(baton VERSION ${version} LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
option(BATON_INSTALL "Generate the install rules" ${is_top_level})
if(is_top_level AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

include(GNUInstallDirs)
include("${root}/packaging/cmake/baton-sodium.cmake")
if(NOT EMSCRIPTEN)
  find_package(Threads REQUIRED)
endif()

# baton_add_library(NAME EXPORT_NAME HEADER_DIRECTORY SOURCE_DIRECTORY...)
function(baton_add_library name export_name header_directory)
  list(TRANSFORM ARGN PREPEND "${root}/")
  list(TRANSFORM ARGN APPEND "/*.c")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  if(EMSCRIPTEN)
    list(FILTER sources EXCLUDE REGEX "/(common/os/[a-z_]+|transport/(udp|tcp)|lib/(lan|interface_cache))\\.c$")
    list(APPEND sources "${root}/common/os/system.c")
  else()
    list(FILTER sources EXCLUDE REGEX "/browser/[a-z_]+\\.c$")
  endif()
  add_library(${name} ${sources})
  add_library(baton::${export_name} ALIAS ${name})
  set_target_properties(${name} PROPERTIES
    EXPORT_NAME ${export_name} VERSION ${PROJECT_VERSION} SOVERSION 0
    C_STANDARD 11 C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON
    DEFINE_SYMBOL BATON_BUILD_DLL)
  if(NOT BATON_INSTALL)
    set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
  target_compile_definitions(${name} PRIVATE
    _GNU_SOURCE BATON_BYTES_NOINLINE
    "$<$<PLATFORM_ID:Windows>:_CRT_NONSTDC_NO_WARNINGS;_CRT_SECURE_NO_WARNINGS>")
  target_include_directories(${name} PRIVATE "${root}" PUBLIC
    "$<BUILD_INTERFACE:${root}/common/include>" "$<BUILD_INTERFACE:${root}/${header_directory}>"
    "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  target_link_libraries(${name} PRIVATE baton::sodium)
  if(EMSCRIPTEN)
    # Defaults since Emscripten 4. Without the first, memcpy calls JavaScript.
    target_compile_options(${name} PRIVATE -mbulk-memory -msign-ext -mnontrapping-fptoint)
    # A password's key derivation needs more memory than a module starts with.
    target_link_options(${name} INTERFACE -sALLOW_MEMORY_GROWTH)
  else()
    target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS}
      "$<$<PLATFORM_ID:Windows>:ws2_32;iphlpapi>")
  endif()
endfunction()

baton_add_library(baton baton client/include common client/core client/transport client/lib)
set(libraries baton)

# A page cannot listen, so it has no relay.
if(NOT EMSCRIPTEN)
  # A static relay takes the common code from baton. A shared baton hides it, so the relay has a copy.
  set(relay_directories server/core server/io server/embed)
  if(BUILD_SHARED_LIBS)
    list(APPEND relay_directories common)
  endif()
  baton_add_library(baton-relay relay server/include ${relay_directories})
  target_link_libraries(baton-relay PUBLIC baton)
  list(APPEND libraries baton-relay)
endif()

if(BATON_INSTALL)
  set(package_directory "${CMAKE_INSTALL_LIBDIR}/cmake/baton")
  set(VERSION ${PROJECT_VERSION})
  configure_file("${root}/packaging/cmake/exported-config.cmake.in" baton-config.cmake @ONLY)
  configure_file("${root}/packaging/cmake/baton-config-version.cmake.in"
    baton-config-version.cmake @ONLY)
  install(TARGETS ${libraries} EXPORT baton-targets)
  install(EXPORT baton-targets NAMESPACE baton:: DESTINATION "${package_directory}")
  install(DIRECTORY "${root}/common/include/" "${root}/client/include/" "${root}/server/include/"
    TYPE INCLUDE)
  install(FILES "${PROJECT_BINARY_DIR}/baton-config.cmake"
    "${PROJECT_BINARY_DIR}/baton-config-version.cmake" "${root}/packaging/cmake/baton-sodium.cmake"
    DESTINATION "${package_directory}")
endif()
