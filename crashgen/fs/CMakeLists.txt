# All of a file system's crash test that does not depend on the file system. ctFS's headers are not
# on its include path, so that it cannot come to depend on them.
add_library(crashgen_fs STATIC
  content.cpp contract.cpp difference.cpp directory.cpp directory_names.cpp directory_paths.cpp
  extension.cpp file_system.cpp history.cpp lacks.cpp last_contract.cpp ledger.cpp
  ledger_files.cpp ledger_links.cpp ledger_names.cpp linux_fs.cpp linux_owners.cpp
  linux_ranges.cpp oracle.cpp origins.cpp probe.cpp replica.cpp scratch.cpp stamps.cpp step.cpp
  step_paths.cpp subject.cpp tree.cpp workload.cpp)
target_link_libraries(crashgen_fs PUBLIC crashgen_subject_api)

# The table of calls is compiled in, as one string.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS calls.txt)
file(READ calls.txt calls)
file(CONFIGURE OUTPUT calls.inc CONTENT "R\"(@calls@)\"" @ONLY)
target_include_directories(crashgen_fs PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")

# The worker has no use for it.
add_library(crashgen_generator STATIC generator.cpp)
target_link_libraries(crashgen_generator PUBLIC crashgen_fs)
