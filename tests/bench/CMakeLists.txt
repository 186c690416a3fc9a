# The Python tests compile these themselves. They are listed so that the warnings and linters see them.
foreach(name block_fs faulty_io library_fs lying_fs prefix_fs)
  add_library(${name} MODULE ${name}.c)
endforeach()
