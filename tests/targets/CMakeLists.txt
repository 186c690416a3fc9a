add_executable(targets-test ctfs_test.cpp page_array_test.cpp)
target_compile_options(targets-test PRIVATE -O0) # Most of the time would go to compiling them.
target_link_libraries(targets-test PRIVATE crashgen_targets ctu GTest::gtest_main)
gtest_discover_tests(targets-test TEST_PREFIX targets. DISCOVERY_MODE PRE_TEST)

function(add_comparison name)
  add_test(NAME compare.${name} COMMAND ctfs-compare ${ARGN})
  set_tests_properties(compare.${name} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped: " TIMEOUT 600)
endfunction()

add_comparison(sync --mode sync --seed 1)
add_comparison(strict --mode strict --seed 2)
if(CTFS_SANITIZE)
  set_tests_properties(compare.sync compare.strict PROPERTIES LABELS slow)
endif()
add_comparison(smallest-image --mode strict --seed 3 --size 1 --calls 15000)
add_comparison(ordinary-user --mode sync --seed 4 --user 1001 --calls 15000)
add_comparison(many-users --mode strict --seed 5 --many-users --calls 15000)
# The oracle's directory lies in the build tree, which is mostly on a disk.
add_comparison(on-a-disk --mode sync --seed 8 --calls 5000)
set_tests_properties(compare.on-a-disk PROPERTIES ENVIRONMENT "TMPDIR=${CMAKE_CURRENT_BINARY_DIR}")

foreach(mode sync strict)
  add_comparison(${mode}-ordinary-user --mode ${mode} --seed 6 --user 1001)
  add_comparison(${mode}-many-users --mode ${mode} --seed 7 --many-users)
  set_tests_properties(compare.${mode}-ordinary-user compare.${mode}-many-users
    PROPERTIES LABELS slow)
endforeach()
