# What the recorded build takes from the copy of ref-impl/ in CTFS_REF_IMPL_DIR: all of ctk and
# libctu, but of libctu/host only the flushes, fences and copies. That core touches the world only
# through those and ctu_env.h, where the recorder stands in for the host.
#
# Run with `cmake -P`, this prints the include folders and the sources, each a line. That is how the
# harness learns which edits a campaign tests.
if(NOT CMAKE_SCRIPT_MODE_FILE)
  set(watch CONFIGURE_DEPENDS)
endif()
string(REGEX REPLACE "([][*?])" "[\\1]" literal_dir "${CTFS_REF_IMPL_DIR}")
file(GLOB_RECURSE core_sources RELATIVE "${CTFS_REF_IMPL_DIR}" ${watch}
     "${literal_dir}/ctk/*.c" "${literal_dir}/libctu/*.c")
list(FILTER core_sources EXCLUDE REGEX "^libctu/host/")
list(APPEND core_sources libctu/host/pm_x86.c)
list(TRANSFORM core_sources PREPEND "${CTFS_REF_IMPL_DIR}/")
set(core_includes "${CTFS_REF_IMPL_DIR}/libctu/include" "${CTFS_REF_IMPL_DIR}")

if(CMAKE_SCRIPT_MODE_FILE)
  execute_process(COMMAND "${CMAKE_COMMAND}" -E echo "${core_includes}\n${core_sources}")
endif()
