# A game's build: fetches Baton from BATON_GIT if that is set, and otherwise finds it installed.
cmake_minimum_required(VERSION 3.18)
project(game LANGUAGES C CXX)

if(BATON_GIT)
  include(FetchContent)
  FetchContent_Declare(baton GIT_REPOSITORY "${BATON_GIT}" GIT_TAG main SOURCE_SUBDIR client)
  FetchContent_MakeAvailable(baton)
else()
  find_package(baton 0.1 REQUIRED)
endif()

add_executable(game-c game.c)
add_executable(game-cpp game.cpp)
target_link_libraries(game-c PRIVATE baton::baton baton::relay)
target_link_libraries(game-cpp PRIVATE baton::baton baton::relay)
