# The Python tests compile these programs. This is never built: it gives clang-tidy their commands.
file(GLOB programs RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" programs/*.c ../programs/programs/*.c)
add_library(recorder_test_programs OBJECT EXCLUDE_FROM_ALL ${programs})
target_include_directories(recorder_test_programs PRIVATE
  "${PROJECT_SOURCE_DIR}/crashgen/record/include"
  "${PROJECT_SOURCE_DIR}/crashgen/record/selftest")
target_compile_options(recorder_test_programs PRIVATE -Wno-unused-parameter)
