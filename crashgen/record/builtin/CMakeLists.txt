# The recorded build of ctFS. It is also a project of its own, so that a mutant or an edited copy
# of ref-impl/ is built without any C++.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.18)
  project(ctfs-recorded LANGUAGES C)
  set(CTFS_REF_IMPL_DIR "${PROJECT_SOURCE_DIR}/../../../ref-impl" CACHE PATH
      "The copy of ref-impl/ to build")
  set(CMAKE_C_STANDARD 11)
  add_compile_definitions(_GNU_SOURCE)
  add_compile_options(-Wall -Werror=implicit-function-declaration)

  get_filename_component(CTFS_REF_IMPL_DIR "${CTFS_REF_IMPL_DIR}" ABSOLUTE)
  if(NOT EXISTS "${CTFS_REF_IMPL_DIR}/ctk/pm.h")
    message(FATAL_ERROR "${CTFS_REF_IMPL_DIR} is not a copy of ref-impl/: it has no ctk/pm.h.")
  endif()
endif()

include(ctfs_core.cmake)
include(recorded.cmake)
crashgen_add_recorded(ctfs-recorded ROOT "${CTFS_REF_IMPL_DIR}" SOURCES ${core_sources}
                      INCLUDES ${core_includes})
