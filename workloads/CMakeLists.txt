add_subdirectory(micro)

add_executable(ctfs-fxmark fxmark/data.c fxmark/main.c fxmark/names.c)
add_executable(ctfs-tree apps/tree.c)

# Built when it is first run, so that only those who run it need LevelDB.
add_executable(ctfs-ycsb EXCLUDE_FROM_ALL ycsb/main.c ycsb/trace.c)
target_link_libraries(ctfs-ycsb PRIVATE leveldb)

foreach(name fxmark tree ycsb)
  target_link_libraries(ctfs-${name} PRIVATE bench_driver)
endforeach()
