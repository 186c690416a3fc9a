# The library that ctfs-run preloads. It patches system calls, and stands in for no symbol.
enable_language(ASM)
file(GLOB preload_sources CONFIGURE_DEPENDS *.c)
add_library(ctfs-preload SHARED ${preload_sources} entry.S)
target_compile_options(ctfs-preload PRIVATE -fvisibility=hidden -ftls-model=initial-exec
                       -fno-strict-aliasing -fno-plt)
# Parts of these run on the program's stack, before the vector registers are saved.
set_source_files_properties(bare.c buffers.c masks.c memory.c net.c trap.c
                            PROPERTIES COMPILE_OPTIONS -mgeneral-regs-only)
target_link_libraries(ctfs-preload PRIVATE ctu)
target_link_options(ctfs-preload PRIVATE
                    LINKER:-z,now,-z,initfirst,-z,nodelete,-z,defs,--exclude-libs,ALL
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=free)

add_executable(ctfs-run ../tools/run.c)
target_link_libraries(ctfs-run PRIVATE ctu)
