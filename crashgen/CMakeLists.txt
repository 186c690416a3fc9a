# All is built as position-independent code, in which GCC would otherwise inline no global function.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)

add_library(crashgen_subject_api INTERFACE)
target_include_directories(crashgen_subject_api INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")

# The engine knows neither a recorder nor a checker.
set(here RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS)
file(GLOB sources ${here} engine/*/*.cpp support/*.cpp worker/job.cpp)
add_library(crashgen STATIC ${sources})
target_link_libraries(crashgen PUBLIC crashgen_subject_api)

# A worker, but for its subjects.
file(GLOB sources ${here} check/*.cpp check/*/*.cpp record/*.cpp record/builtin/*.cpp record/qemu/*.cpp
     worker/*.cpp record/assembler/journal_records.cpp record/assembler/journal_start.cpp
     record/assembler/journal_trace.cpp)
list(REMOVE_ITEM sources worker/job.cpp worker/main.cpp)
add_library(crashgen_worker STATIC ${sources})
target_link_libraries(crashgen_worker PUBLIC crashgen ${CMAKE_DL_LIBS})
# The fortified longjmp refuses to leave a coroutine's stack.
target_compile_options(crashgen_worker PRIVATE -U_FORTIFY_SOURCE)

add_subdirectory(record)
add_subdirectory(record/builtin)

add_subdirectory(fs)
add_subdirectory(targets)

add_executable(crashgen-worker worker/main.cpp)
target_link_libraries(crashgen-worker PRIVATE crashgen_programs)

# The self-test of the QEMU recorder.
add_executable(crashgen-qemu-events worker/qemu_events/main.cpp)
target_link_libraries(crashgen-qemu-events PRIVATE crashgen_worker)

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
                        ctfs-optimised crashgen-driver crashgen-qemu-events
                        PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
