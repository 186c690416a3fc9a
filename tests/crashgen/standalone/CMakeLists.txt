# The toy's recorded library alone, for tests that need another compiler or a build that fails.
cmake_minimum_required(VERSION 3.18)
project(toy-recorded LANGUAGES C)

get_filename_component(root "${PROJECT_SOURCE_DIR}/../../.." ABSOLUTE)
include("${root}/crashgen/record/builtin/recorded.cmake")

crashgen_add_recorded(toy-recorded ROOT "${root}" INCLUDES "${root}/ref-impl"
                      SOURCES "${root}/tests/crashgen/toy.c" "${root}/ref-impl/ctk/pm.c")
crashgen_add_recorded(unwrapped ROOT "${root}" INCLUDES "${root}/ref-impl"
                      SOURCES "${root}/tests/crashgen/unwrapped.c")
