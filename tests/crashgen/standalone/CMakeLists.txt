# The toy's recorded library alone, for tests that need another compiler or a build that fails.
cmake_minimum_required(VERSION 3.18)
project(toy-recorded LANGUAGES C)

get_filename_component(root "${PROJECT_SOURCE_DIR}/../../.." ABSOLUTE)
include("${root}/crashgen/record/builtin/recorded.cmake")
add_compile_definitions(_GNU_SOURCE)

set(includes "${root}/ref-impl" "${root}/ref-impl/libctu/include")
set(primitives "${root}/ref-impl/ctk/pm.c" "${root}/ref-impl/libctu/host/pm_x86.c")
crashgen_add_recorded(toy-recorded ROOT "${root}" INCLUDES ${includes} SOURCES ${primitives}
                      "${root}/tests/crashgen/toy.c" "${root}/tests/crashgen/toy_x86.c")
crashgen_add_recorded(unwrapped ROOT "${root}" INCLUDES ${includes} SOURCES ${primitives}
                      "${root}/tests/crashgen/unwrapped.c")
