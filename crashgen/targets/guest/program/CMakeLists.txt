add_library(crashgen_programs STATIC copies.cpp copy_judge.cpp damage.cpp diary.cpp experiment.cpp
            rehearsal.cpp stage.cpp subject.cpp)
target_link_libraries(crashgen_programs PUBLIC crashgen_worker crashgen_targets)

# These two run in the guest. They are dynamic, so that a preloaded file system serves them.
add_executable(crashgen-program inside/calls.c inside/copy.c inside/main.c inside/tracee.c
               inside/tracer.c)
add_library(crashgen-syncs MODULE inside/shim.c)
target_link_libraries(crashgen-syncs PRIVATE ${CMAKE_DL_LIBS})

if(CTFS_SANITIZE)
  set_target_properties(crashgen_programs crashgen-program crashgen-syncs
                        PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
