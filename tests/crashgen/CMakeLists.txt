add_executable(crashgen-model-tests blame_test.cpp files_test.cpp
               input_test.cpp litmus_test.cpp log_test.cpp
               pace_test.cpp property_test.cpp repeats_test.cpp search_test.cpp
               "${PROJECT_SOURCE_DIR}/crashgen/record/assembler/transactions.cpp")
target_link_libraries(crashgen-model-tests PRIVATE GTest::gtest_main)
# GoogleTest's macros are slow to optimise.
target_compile_options(crashgen-model-tests PRIVATE -O0 -g1)

target_compile_definitions(crashgen-model-tests PRIVATE
                           "SAMPLES=\"${PROJECT_SOURCE_DIR}/tests/pmemcheck\"")

# Never built: it gives clang-tidy a command. scripts/fuzz-readers builds it with libFuzzer.
add_library(fuzz_readers_file OBJECT EXCLUDE_FROM_ALL fuzz_readers.cpp)
target_link_libraries(fuzz_readers_file PRIVATE crashgen_subject_api)

# The recorder owns the signals and stacks that a sanitizer needs, so only the rest runs under one.
if(CTFS_SANITIZE)
  get_target_property(sources crashgen SOURCES)
  list(TRANSFORM sources PREPEND "${PROJECT_SOURCE_DIR}/crashgen/")
  add_library(crashgen_sanitized STATIC ${sources})
  set_target_properties(crashgen_sanitized PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(crashgen_sanitized PUBLIC crashgen_subject_api)
  target_compile_options(crashgen_sanitized PUBLIC -O0 -g1 -fsanitize=${CTFS_SANITIZE}
                         -fno-sanitize-recover=all)
  target_link_options(crashgen_sanitized PUBLIC -fsanitize=${CTFS_SANITIZE})
  target_link_libraries(crashgen-model-tests PRIVATE crashgen_sanitized)
  target_compile_definitions(crashgen-model-tests PRIVATE PROPERTY_SEEDS=80)
  gtest_discover_tests(crashgen-model-tests)
  return()
endif()

target_link_libraries(crashgen-model-tests PRIVATE crashgen)
target_compile_definitions(crashgen-model-tests PRIVATE PROPERTY_SEEDS=600)
gtest_discover_tests(crashgen-model-tests)

crashgen_add_recorded(toy-recorded ROOT "${PROJECT_SOURCE_DIR}"
                      SOURCES toy.c toy_x86.c "${CTFS_REF_IMPL_DIR}/ctk/pm.c"
                              "${CTFS_REF_IMPL_DIR}/libctu/host/pm_x86.c"
                      INCLUDES ${CTFS_INCLUDE_DIRS})
# Never built: it gives clang-tidy a command for each file.
add_library(toy_files OBJECT EXCLUDE_FROM_ALL toy.c toy_x86.c unwrapped.c)
target_include_directories(toy_files PRIVATE ${CTFS_INCLUDE_DIRS})

add_executable(toy-worker toy_subject.cpp)
target_link_libraries(toy-worker PRIVATE crashgen_worker)

add_executable(crashgen-worker-tests memory_test.cpp processor_test.cpp recorder_test.cpp sharing_test.cpp
               dump_test.cpp guest_program_test.cpp guest_test.cpp simple_command_test.cpp worker_test.cpp)
target_link_libraries(crashgen-worker-tests PRIVATE crashgen_programs GTest::gtest_main)
target_compile_options(crashgen-worker-tests PRIVATE -O0 -g1)
target_compile_definitions(crashgen-worker-tests PRIVATE
  "TOY_WORKER=\"$<TARGET_FILE:toy-worker>\""
  "TOY_LIBRARY=\"$<TARGET_FILE:toy-recorded>\""
  "TOY_SOURCE=\"${CMAKE_CURRENT_SOURCE_DIR}/toy.c\"")
add_dependencies(crashgen-worker-tests toy-worker toy-recorded)
gtest_discover_tests(crashgen-worker-tests)

add_library(toy_module OBJECT toy_module.c)
target_compile_options(toy_module PRIVATE -O2 -g -fcf-protection=none)
add_executable(crashgen-sites-tests sites_test.cpp)
target_link_libraries(crashgen-sites-tests PRIVATE crashgen_worker GTest::gtest_main)
target_compile_options(crashgen-sites-tests PRIVATE -O0 -g1)
target_compile_definitions(crashgen-sites-tests PRIVATE
  "TOY_MODULE=\"$<TARGET_OBJECTS:toy_module>\""
  "TOY_MODULE_SOURCE=\"${CMAKE_CURRENT_SOURCE_DIR}/toy_module.c\"")
add_dependencies(crashgen-sites-tests toy_module)
gtest_discover_tests(crashgen-sites-tests)

# Each of these builds standalone/ afresh.
function(add_toy_build_test name compiler target)
  add_test(NAME ${name} COMMAND "${CMAKE_CTEST_COMMAND}"
    --build-and-test "${CMAKE_CURRENT_SOURCE_DIR}/standalone" "${CMAKE_CURRENT_BINARY_DIR}/${name}"
    --build-generator "${CMAKE_GENERATOR}" --build-makeprogram "${CMAKE_MAKE_PROGRAM}"
    --build-target ${target} --build-options "-DCMAKE_C_COMPILER=${compiler}" ${ARGN})
endfunction()

add_toy_build_test(Recorder.AnUnwrappedCallFailsTheBuild "${CMAKE_C_COMPILER}" unwrapped)
set_tests_properties(Recorder.AnUnwrappedCallFailsTheBuild PROPERTIES
                     PASS_REGULAR_EXPRESSION "undefined (reference to|symbol:) .?strspn")

add_toy_build_test(Recorder.WorksWithClang clang toy-recorded --test-command "${CMAKE_COMMAND}" -E env
                   CRASHGEN_TOY_LIBRARY=lib/libtoy-recorded.so $<TARGET_FILE:crashgen-worker-tests>)
