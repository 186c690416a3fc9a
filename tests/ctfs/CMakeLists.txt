add_executable(ctfs-tests
  ctk_test.cpp damage_test.cpp directory_test.cpp file_test.cpp image_test.cpp pm_test.cpp
  sharing_test.cpp)
target_link_libraries(ctfs-tests PRIVATE ctu GTest::gtest_main)
target_compile_options(ctfs-tests PRIVATE -O0 -g1) # GoogleTest's macros are slow to optimise.

gtest_discover_tests(ctfs-tests TEST_FILTER "-Slow*" DISCOVERY_TIMEOUT 60)
gtest_discover_tests(ctfs-tests TEST_FILTER "Slow*" DISCOVERY_TIMEOUT 60 PROPERTIES LABELS slow)

# The copy routines again, with each lesser choice of instructions.
foreach(choice "clflush;sse2" "clflushopt;avx2")
  list(GET choice 0 flush)
  list(GET choice 1 copy)
  add_test(NAME Pm.${flush}.${copy} COMMAND ctfs-tests --gtest_filter=Pm.*)
  set_tests_properties(Pm.${flush}.${copy} PROPERTIES
    ENVIRONMENT "CTU_FLUSH=${flush};CTU_COPY=${copy}")
endforeach()
