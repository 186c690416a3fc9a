# The Python tests compile this themselves. It is listed so that the warnings and linters see it.
add_library(faulty_io MODULE faulty_io.c)
add_library(lying_fs MODULE lying_fs.c)
