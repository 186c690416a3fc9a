# Native tests. `make test` runs them plain and with -DCTFS_SANITIZE=address,undefined; a test
# labelled "slow" runs in `make test-full` only.
find_package(GTest REQUIRED)
include(GoogleTest)

# Never built: it gives clang-tidy a command.
add_library(odd_fs_file OBJECT EXCLUDE_FROM_ALL harness/odd_fs.c)

add_subdirectory(crashgen)
add_subdirectory(bench)
add_subdirectory(fs)
add_subdirectory(targets)
add_subdirectory(ctfs)
add_subdirectory(preload)
add_subdirectory(recorders)
if(NOT CTFS_SANITIZE)
  add_subdirectory(agent)
  add_subdirectory(kmod)
endif()
