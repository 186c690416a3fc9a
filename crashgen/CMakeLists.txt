add_library(crashgen_subject_api INTERFACE)
target_include_directories(crashgen_subject_api INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")

# The trace format, the model and the search. They know neither a recorder nor a subject.
add_library(crashgen STATIC
  engine/model/image.cpp
  engine/model/in_flight.cpp
  engine/model/model.cpp
  engine/search/checker.cpp
  engine/search/explain.cpp
  engine/search/reads.cpp
  engine/search/replay.cpp
  engine/search/sampler.cpp
  engine/search/search.cpp
  engine/search/state.cpp
  engine/trace/log_records.cpp
  engine/trace/open.cpp
  engine/trace/pmemcheck_log.cpp
  engine/trace/trace_file.cpp
  engine/trace/warnings.cpp
  worker/answers.cpp
  support/child.cpp
  worker/job.cpp
  support/json.cpp)
target_link_libraries(crashgen PUBLIC crashgen_subject_api)

# A worker, but for its subjects.
add_library(crashgen_worker STATIC
  support/addr2line.cpp
  record/builtin/library.cpp
  record/builtin/poisoned_region.cpp
  record/builtin/recorder.cpp
  record/builtin/region.cpp
  record/builtin/sandbox.cpp
  record/builtin/scheduler.cpp
  worker/driven_run.cpp
  worker/rig.cpp
  worker/runner.cpp
  worker/supervisor.cpp)
target_link_libraries(crashgen_worker PUBLIC crashgen ${CMAKE_DL_LIBS})
# The fortified longjmp refuses to leave a coroutine's stack.
target_compile_options(crashgen_worker PRIVATE -U_FORTIFY_SOURCE)

# A user's first run waits for this build. Line tables are enough for a profile, and a unity build
# takes half the time. The twin is never built: it gives clang-tidy a command for each file.
foreach(target crashgen crashgen_worker)
  target_compile_options(${target} PRIVATE $<$<CONFIG:RelWithDebInfo>:-g1>)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  get_target_property(sources ${target} SOURCES)
  add_library(${target}_files OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(${target}_files PRIVATE crashgen_subject_api)
endforeach()

add_subdirectory(record)
add_subdirectory(record/builtin)

add_subdirectory(check/command)
add_subdirectory(fs)
add_subdirectory(targets)

add_executable(crashgen-worker worker/main.cpp)
target_link_libraries(crashgen-worker PRIVATE crashgen_worker crashgen_targets)

# For the binary recorders: the very objects of libctu that users link, and a program to run them.
add_library(ctfs-optimised MODULE $<TARGET_OBJECTS:ctu>)
set_target_properties(ctfs-optimised PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(ctfs-optimised PRIVATE Threads::Threads)
add_executable(crashgen-driver targets/ctfs/driver.cpp)
target_link_libraries(crashgen-driver PRIVATE crashgen_targets ${CMAKE_DL_LIBS})
target_compile_options(crashgen-driver PRIVATE -g0)

# The recorder cannot run under a sanitizer, so such a build has no use for a worker.
if(CTFS_SANITIZE)
  set_target_properties(crashgen crashgen_worker crashgen-worker ctfs-recorded ctfs-recorded-hooks
                        ctfs-optimised crashgen-driver
                        PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
