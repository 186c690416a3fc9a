# The Python tests compile these themselves. They are listed so that the linters see them.
add_library(preload_programs OBJECT EXCLUDE_FROM_ALL interception.c leveldb.c processes.c speed.c)
