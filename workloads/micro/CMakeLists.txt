add_library(bench_driver STATIC process.c scratch.c)
target_link_libraries(bench_driver PUBLIC ctu)

add_executable(ctfs-micro main.c pattern.c target_ctfs.c target_floor.c target_posix.c workload.c)
target_link_libraries(ctfs-micro PRIVATE bench_driver)

add_executable(ctfs-pswap pswap.c pswap_space.c)
target_link_libraries(ctfs-pswap PRIVATE bench_driver)
