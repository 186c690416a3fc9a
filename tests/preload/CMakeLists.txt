# The Python tests compile these themselves. They are listed so that the linters see them.
add_library(preload_programs OBJECT EXCLUDE_FROM_ALL blocked.c interception.c leveldb.c
            lmdb.c mapped.c own_calls.c processes.c speed.c)
