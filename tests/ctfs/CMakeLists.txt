add_executable(ctfs-tests
  allocate_test.cpp at_test.cpp atlas_test.cpp ctk_test.cpp damage_test.cpp death_test.cpp
  directory_test.cpp disk_test.cpp file_test.cpp image_test.cpp location_test.cpp mapping_test.cpp open_file_test.cpp
  pm_test.cpp power_test.cpp sharing_test.cpp)
# power_test.cpp follows what is durable.
target_link_options(ctfs-tests PRIVATE
  LINKER:--wrap=pm_flush,--wrap=pm_drain,--wrap=pm_stream_copy,--wrap=pm_stream_zero
  LINKER:--wrap=pm_stream64)
target_link_libraries(ctfs-tests PRIVATE ctu GTest::gtest_main)
target_compile_options(ctfs-tests PRIVATE -O0 -g1) # GoogleTest's macros are slow to optimise.

gtest_discover_tests(ctfs-tests TEST_FILTER "-Slow*" DISCOVERY_TIMEOUT 60)
gtest_discover_tests(ctfs-tests TEST_FILTER "Slow*" DISCOVERY_TIMEOUT 60 PROPERTIES LABELS slow)

# Bad pages. A program of its own, as the wrappers above would stand between a guard and its copy.
add_executable(ctfs-media-tests media_test.cpp salvage_test.cpp spoil.cpp as_devdax.c)
target_link_options(ctfs-media-tests PRIVATE LINKER:--wrap=mmap,--wrap=open)
target_link_libraries(ctfs-media-tests PRIVATE ctu GTest::gtest_main)
target_compile_options(ctfs-media-tests PRIVATE -O0 -g1)
gtest_discover_tests(ctfs-media-tests DISCOVERY_TIMEOUT 60)

add_test(NAME Layers.RunOneWay
         COMMAND python3 "${CMAKE_CURRENT_SOURCE_DIR}/layers.py" $<TARGET_OBJECTS:ctu>
         COMMAND_EXPAND_LISTS)

# The copy routines again, with each lesser choice of instructions.
foreach(choice "clflush;sse2" "clflushopt;avx2")
  list(GET choice 0 flush)
  list(GET choice 1 copy)
  add_test(NAME Pm.${flush}.${copy} COMMAND ctfs-tests --gtest_filter=Pm.*)
  set_tests_properties(Pm.${flush}.${copy} PROPERTIES
    ENVIRONMENT "CTU_FLUSH=${flush};CTU_COPY=${copy}")
endforeach()

# ThreadSanitizer goes with no other sanitizer, and needs a libctu of its own.
if(NOT CTFS_SANITIZE)
  get_target_property(ctu_sources ctu SOURCES)
  list(FILTER ctu_sources EXCLUDE REGEX "pm_x86")
  add_executable(ctfs-races races.c ${ctu_sources})
  target_include_directories(ctfs-races PRIVATE ${CTFS_INCLUDE_DIRS})
  target_compile_options(ctfs-races PRIVATE -O1 -g1 -UNDEBUG -fno-strict-aliasing -fsanitize=thread
    $<$<C_COMPILER_ID:GNU>:-Wno-tsan>)
  target_link_options(ctfs-races PRIVATE -fsanitize=thread)
  target_link_libraries(ctfs-races PRIVATE Threads::Threads)
  # Older runtimes cannot cope with the address randomisation of newer kernels.
  add_test(NAME Threads.RaceOnNothing COMMAND setarch -R $<TARGET_FILE:ctfs-races>)
  add_test(NAME Threads.RaceWithoutLocks COMMAND setarch -R $<TARGET_FILE:ctfs-races> --hide-locks)
  set_tests_properties(Threads.RaceOnNothing Threads.RaceWithoutLocks PROPERTIES
    ENVIRONMENT TSAN_OPTIONS=halt_on_error=1)
  set_tests_properties(Threads.RaceWithoutLocks PROPERTIES
    PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endif()
