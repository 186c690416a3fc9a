add_library(crashgen_directory STATIC directory/target.cpp)
target_link_libraries(crashgen_directory PUBLIC crashgen_fs)

add_subdirectory(guest)

# These reach ctFS only through pointers, so that one worker can load any recorded build of it, and
# so that ctfs-compare can link the real one.
add_library(crashgen_targets STATIC
  ctfs/ctfs.cpp ctfs/target.cpp pswap/page_array.cpp pswap/subject.cpp table.cpp)
target_include_directories(crashgen_targets PUBLIC ${CTFS_INCLUDE_DIRS})
target_link_libraries(crashgen_targets PUBLIC crashgen_directory crashgen_guest)

add_executable(ctfs-compare ctfs/compare/comparison.cpp ctfs/compare/main.cpp)
target_link_libraries(ctfs-compare PRIVATE crashgen_targets crashgen_generator ctu)
