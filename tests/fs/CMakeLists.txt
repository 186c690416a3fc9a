# Neither compiled nor linked with any part of ctFS.
add_executable(fs-test content_test.cpp contract_test.cpp directory_test.cpp extension_test.cpp
  lacks_test.cpp ledger_test.cpp linux_fs_test.cpp linux_owners_test.cpp linux_ranges_test.cpp scratch_test.cpp stamps_test.cpp)
target_compile_options(fs-test PRIVATE -O0) # Most of the time would go to compiling them.
target_link_libraries(fs-test PRIVATE crashgen_fs crashgen_generator GTest::gtest_main)
gtest_discover_tests(fs-test TEST_PREFIX fs. DISCOVERY_MODE PRE_TEST)

# Other tests get their sanitizers from libctu.
if(CTFS_SANITIZE)
  target_compile_options(fs-test PRIVATE -fsanitize=${CTFS_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(fs-test PRIVATE -fsanitize=${CTFS_SANITIZE})
endif()
