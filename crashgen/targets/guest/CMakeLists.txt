# The worker's side of a file system in a guest.
file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS *.cpp)
add_library(crashgen_guest STATIC ${sources})
target_link_libraries(crashgen_guest PUBLIC crashgen_fs Threads::Threads)

# The guest's side. It takes a few files of crashgen_fs, since all of that is one object.
file(GLOB sources RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS inside/*.cpp)
list(REMOVE_ITEM sources inside/main.cpp)
add_library(crashgen_agent STATIC ${sources} ../../fs/directory.cpp ../../fs/directory_names.cpp
            ../../fs/directory_paths.cpp ../../fs/file_system.cpp)
target_link_libraries(crashgen_agent PUBLIC crashgen_subject_api ${CMAKE_DL_LIBS})

# A library is preloaded in front of libc. Any other would only make each start slower.
add_executable(crashgen-agent inside/main.cpp)
target_link_libraries(crashgen-agent PRIVATE crashgen_agent)
target_link_options(crashgen-agent PRIVATE -static-libstdc++ -static-libgcc
                    LINKER:--as-needed,--gc-sections)
