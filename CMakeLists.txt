# One build for all user-space native code. setup.py and the harness drive it.
cmake_minimum_required(VERSION 3.18)
project(ctfs-harness VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  message(FATAL_ERROR "ctfs-harness runs on x86-64 Linux only; this is "
                      "${CMAKE_SYSTEM_NAME} on ${CMAKE_SYSTEM_PROCESSOR}.")
endif()

set(CTFS_REF_IMPL_DIR "${PROJECT_SOURCE_DIR}/ref-impl" CACHE PATH "The copy of ref-impl/ to build")
set(CTFS_SANITIZE "" CACHE STRING "Sanitizers for libctu and its tests, such as address,undefined")
option(CTFS_TESTS "Build the native tests" OFF)
option(CTFS_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${CTFS_WERROR}>:-Werror>)
# Line tables are enough for a profile or a backtrace of the C++, and are quicker to make.
add_compile_options($<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:RelWithDebInfo>>:-g1>)
if(CTFS_SANITIZE)
  add_compile_options(-O1) # It builds sooner than -O2, and optimises fewer bad accesses away.
endif()
find_package(Threads REQUIRED)

add_subdirectory("${CTFS_REF_IMPL_DIR}" ref-impl)
add_subdirectory(crashgen)
add_subdirectory(workloads)

if(CTFS_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# A user's first run waits for this build, and most of the time that a C++ file takes goes to the
# standard headers. So the C++ files of a target are compiled as one. Their local names must differ.
function(unite_cxx folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "EXECUTABLE|STATIC_LIBRARY")
      get_target_property(sources ${target} SOURCES)
      if(sources MATCHES "\\.cpp;.*\\.cpp")
        set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
      endif()
    endif()
  endforeach()
  get_directory_property(children DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(child IN LISTS children)
    unite_cxx("${child}")
  endforeach()
endfunction()
unite_cxx("${PROJECT_SOURCE_DIR}")
