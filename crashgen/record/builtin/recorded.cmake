# crashgen_add_recorded(NAME ROOT dir SOURCES file... INCLUDES dir...)
#
# Builds C code that persists through ctk/pm.h as a library for crashgen-worker, with every load and
# store hooked. SOURCES must include libctu/host/pm_x86.c. Source locations are given relative to ROOT.
function(crashgen_add_recorded name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ROOT" "SOURCES;INCLUDES")
  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")

  # A built-in that the compiler expands in line gets no hook. Frame pointers give the callers.
  set(common -O2 -g -fno-builtin -fno-strict-aliasing -fno-stack-protector -U_FORTIFY_SOURCE
             -fno-omit-frame-pointer -fno-lto -fcf-protection=none)

  # Merging the equal tails of two branches would give two fences one source line.
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    set(instrument --param=tsan-instrument-func-entry-exit=0 -Wno-tsan -fno-crossjumping
                   -fno-tree-tail-merge -fno-ipa-icf -fno-var-tracking "-include${here}/filter.h")
  elseif(CMAKE_C_COMPILER_ID STREQUAL "Clang")
    # By default clang gives no hook to a load that a store to the same address follows, nor ever
    # to a vector of more than 16 bytes. Some addr2line versions misread its DWARF 5. Its own
    # assembler would apply the macros of instructions.h to inline assembly alone.
    set(instrument -gdwarf-4 -fno-slp-vectorize -fno-integrated-as
                   "SHELL:-mllvm -tsan-instrument-func-entry-exit=0"
                   "SHELL:-mllvm -tsan-instrument-read-before-write=1"
                   "SHELL:-mllvm -enable-tail-merge=0"
                   "SHELL:-mllvm -simplifycfg-sink-common=0"
                   "SHELL:-mllvm -simplifycfg-hoist-common=0")
  else()
    message(FATAL_ERROR "The built-in recorder needs GCC or clang, not ${CMAKE_C_COMPILER_ID}.")
  endif()

  add_library(${name}-hooks OBJECT "${here}/hooks.c" "${here}/hooks_host.c" "${here}/hooks_libc.c"
              "${here}/hooks_pm.c" "${here}/hooks_x86.c")
  target_compile_options(${name}-hooks PRIVATE ${common} -DPM_RECORDED -fvisibility=hidden -gdwarf-4
                         "-fdebug-prefix-map=${here}=/crashgen-hooks")

  add_library(${name} MODULE ${arg_SOURCES} $<TARGET_OBJECTS:${name}-hooks>)
  target_compile_options(${name} PRIVATE ${common} -fsanitize=thread ${instrument}
                         "-include${here}/prelude.h" "-include${here}/instructions.h" -mno-red-zone
                         -fno-tree-vectorize -fno-optimize-sibling-calls
                         -fno-semantic-interposition "-fdebug-prefix-map=${arg_ROOT}=/recorded")

  # With no libc to link, a call that no hook wraps is an undefined symbol, and fails the build.
  target_link_options(${name} PRIVATE -nostdlib LINKER:--no-undefined LINKER:-Bsymbolic)
  target_link_libraries(${name} PRIVATE gcc)
  foreach(primitive flush drain stream_copy stream_zero stream64 skip_zeros)
    target_link_options(${name} PRIVATE LINKER:--wrap=pm_${primitive})
  endforeach()

  foreach(target ${name} ${name}-hooks)
    target_include_directories(${target} PRIVATE ${arg_INCLUDES})
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  endforeach()
  # Tools that read the compile commands should see each source once, as it is normally built.
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF
                        LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/lib")
endfunction()
