add_executable(ctfs-micro main.c pattern.c scratch.c target_ctfs.c target_floor.c target_posix.c
                          workload.c)
target_link_libraries(ctfs-micro PRIVATE ctu)
