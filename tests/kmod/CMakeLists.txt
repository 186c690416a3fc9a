# Programs for a guest with the module loaded. test_module.py runs them there.
add_executable(kmod-tests devdax_test.cpp device_test.cpp)
target_include_directories(kmod-tests PRIVATE ../ctfs)
target_link_libraries(kmod-tests PRIVATE ctu GTest::gtest_main)
target_compile_options(kmod-tests PRIVATE -O0 -g1) # GoogleTest's macros are slow to optimise.

add_executable(kmod-history history.cpp)
target_link_libraries(kmod-history PRIVATE ctu)

add_executable(kmod-reader reader.c)
target_link_libraries(kmod-reader PRIVATE ctu)
