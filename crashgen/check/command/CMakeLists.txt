# The search of any recorded trace, with the user's command for a checker.
set(sources checks.cpp copy.cpp main.cpp pool.cpp shell.cpp survey.cpp watch.cpp)

add_executable(crashgen-external ${sources})
target_link_libraries(crashgen-external PRIVATE crashgen)
target_compile_options(crashgen-external PRIVATE $<$<CONFIG:RelWithDebInfo>:-g1>)
set_target_properties(crashgen-external PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
if(CTFS_SANITIZE)
  set_target_properties(crashgen-external PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# Never built: it gives clang-tidy a command for each file.
add_library(crashgen_external_files OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(crashgen_external_files PRIVATE crashgen_subject_api)
