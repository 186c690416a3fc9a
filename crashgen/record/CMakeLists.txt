# The binary recorders. The harness builds the Valgrind tool and the pintool itself, against what
# the user has installed; see harness/ctfs_harness/recorders/.

# It takes a few files of the libraries, and not the libraries, so that a recording does not wait
# for the search to be built.
add_executable(crashgen-assemble
  assembler/journal_layout.cpp
  assembler/journal_reader.cpp
  assembler/journal_records.cpp
  assembler/journal_start.cpp
  assembler/journal_trace.cpp
  assembler/main.cpp
  assembler/transactions.cpp
  ../engine/trace/call_stacks.cpp
  ../engine/trace/file_events.cpp
  ../engine/trace/layout.cpp
  ../engine/trace/layout_section.cpp
  ../engine/trace/libraries.cpp
  ../engine/trace/sections.cpp
  ../engine/trace/verify.cpp
  ../engine/trace/trace_file.cpp
  ../support/addr2line.cpp
  ../support/elf_symbols.cpp)
target_link_libraries(crashgen-assemble PRIVATE crashgen_subject_api)
if(CTFS_SANITIZE)
  set_target_properties(crashgen-assemble PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# The QEMU recorder's plugin. QEMU supplies the symbols that it lacks.
file(GLOB plugin_files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS qemu/plugin/*.c)
add_library(crashgen-qemu MODULE ${plugin_files} common/decode.c)
target_compile_options(crashgen-qemu PRIVATE
  -fvisibility=hidden -fno-plt $<$<C_COMPILER_ID:GNU>:-flto> -Wno-unused-parameter)
target_link_libraries(crashgen-qemu PRIVATE ${CMAKE_DL_LIBS})
target_link_options(crashgen-qemu PRIVATE $<$<C_COMPILER_ID:GNU>:-flto>)
if(CTFS_SANITIZE)
  set_target_properties(crashgen-qemu PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# These are never built. They give clang-tidy a command for each file.
file(GLOB self_tests RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" selftest/*.c)
add_library(crashgen_recorder_files OBJECT EXCLUDE_FROM_ALL
  common/decode.c common/events.c common/journal.c common/mappings.c common/other_files.c
  common/image_files.c common/names.c common/syscalls.c common/transactions.c common/undo.c
  ${self_tests})
target_include_directories(crashgen_recorder_files PRIVATE include)
target_compile_options(crashgen_recorder_files PRIVATE -Wno-unused-parameter)

find_path(VALGRIND_HEADERS pub_tool_tooliface.h PATH_SUFFIXES valgrind)
if(VALGRIND_HEADERS)
  file(GLOB tool_files RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" valgrind/*.c)
  add_library(crashgen_valgrind_files OBJECT EXCLUDE_FROM_ALL ${tool_files})
  target_include_directories(crashgen_valgrind_files PRIVATE .)
  target_include_directories(crashgen_valgrind_files SYSTEM PRIVATE "${VALGRIND_HEADERS}")
  target_compile_definitions(crashgen_valgrind_files PRIVATE
    VGA_amd64 VGO_linux VGP_amd64_linux VGPV_amd64_linux_vanilla)
  target_compile_options(crashgen_valgrind_files PRIVATE -Wno-unused-parameter)
endif()
