# The oracle and the checks. They reach ctFS only through pointers, so that one worker can load
# any recorded build of it, and so that ctfs-compare can link the real one.
add_library(crashgen_subjects STATIC
  content.cpp contract.cpp ctfs.cpp explain.cpp extension.cpp factory.cpp file_subject.cpp
  file_system.cpp history.cpp linux_fs.cpp linux_ranges.cpp oracle.cpp page_array.cpp
  page_subject.cpp probe.cpp rig_env.cpp scratch.cpp step.cpp tree.cpp workload.cpp)
target_include_directories(crashgen_subjects PUBLIC ${CTFS_INCLUDE_DIRS})
target_link_libraries(crashgen_subjects PUBLIC crashgen_subject_api)

add_executable(ctfs-compare compare/comparison.cpp compare/generator.cpp compare/main.cpp)
target_link_libraries(ctfs-compare PRIVATE crashgen_subjects ctu)

# A user's first run waits for this build: see ../CMakeLists.txt.
target_compile_options(crashgen_subjects PRIVATE $<$<CONFIG:RelWithDebInfo>:-g1>)
if(NOT CTFS_TESTS)
  set_target_properties(crashgen_subjects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
