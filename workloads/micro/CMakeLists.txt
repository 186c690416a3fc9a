add_library(bench_driver STATIC pattern.c process.c scratch.c)
target_include_directories(bench_driver PUBLIC .)
target_link_libraries(bench_driver PUBLIC ctu)

add_executable(ctfs-micro main.c target_ctfs.c target_floor.c target_posix.c workload.c)
target_link_libraries(ctfs-micro PRIVATE bench_driver)

add_executable(ctfs-pswap pswap.c pswap_space.c)
target_link_libraries(ctfs-pswap PRIVATE bench_driver)

foreach(name overwrite passed recovery relink resources timer)
  add_executable(ctfs-${name} ${name}.c)
  target_link_libraries(ctfs-${name} PRIVATE bench_driver)
endforeach()
