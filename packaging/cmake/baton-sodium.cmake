# Defines baton::sodium from the first of: SODIUM_INCLUDE_DIR and SODIUM_LIBRARY, vcpkg's CMake
# package, pkg-config, and CMake's search paths.
if(TARGET baton::sodium)
  return()
endif()
add_library(baton::sodium INTERFACE IMPORTED GLOBAL)

if(NOT SODIUM_LIBRARY)
  find_package(unofficial-sodium CONFIG QUIET)
  if(TARGET unofficial-sodium::sodium)
    target_link_libraries(baton::sodium INTERFACE unofficial-sodium::sodium)
    return()
  endif()
  find_package(PkgConfig QUIET)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(BATON_SODIUM QUIET libsodium)
  endif()
endif()

find_path(SODIUM_INCLUDE_DIR sodium.h HINTS ${BATON_SODIUM_INCLUDE_DIRS} REQUIRED)
find_library(SODIUM_LIBRARY NAMES sodium libsodium HINTS ${BATON_SODIUM_LIBRARY_DIRS} REQUIRED)
target_include_directories(baton::sodium INTERFACE "${SODIUM_INCLUDE_DIR}")
target_link_libraries(baton::sodium INTERFACE "${SODIUM_LIBRARY}")
