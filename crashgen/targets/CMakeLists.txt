add_subdirectory(guest)

# These reach ctFS only through pointers, so that one worker can load any recorded build of it, and
# so that ctfs-compare can link the real one.
add_library(crashgen_targets STATIC
  ctfs/ctfs.cpp ctfs/in_guest.cpp ctfs/target.cpp pswap/page_array.cpp pswap/subject.cpp table.cpp)
target_include_directories(crashgen_targets PUBLIC ${CTFS_INCLUDE_DIRS})
target_link_libraries(crashgen_targets PUBLIC crashgen_guest)

# The agent of the target ctfs-kmod. A sanitizer's runtime cannot follow the preloaded library.
if(NOT CTFS_SANITIZE)
  add_executable(crashgen-ctfs-agent guest/inside/main.cpp ctfs/ctfs.cpp ctfs/linked.cpp)
  target_link_libraries(crashgen-ctfs-agent PRIVATE crashgen_agent ctu)
  target_link_options(crashgen-ctfs-agent PRIVATE -static-libstdc++ -static-libgcc
                      LINKER:--as-needed,--gc-sections)
endif()

add_subdirectory(guest/program)

add_executable(ctfs-compare ctfs/compare/comparison.cpp ctfs/compare/main.cpp)
target_link_libraries(ctfs-compare PRIVATE crashgen_targets crashgen_generator ctu)
