# What `cmake --install` gives C users. The target `ctfs` builds all of it, and nothing else.
include(GNUInstallDirs)

# The same objects as the static library, with only the public names exported.
set(exports "${CMAKE_CURRENT_LIST_DIR}/ctu.map")
add_library(ctu-shared SHARED $<TARGET_OBJECTS:ctu>)
target_link_libraries(ctu-shared PRIVATE ctu)
target_link_options(ctu-shared PRIVATE "LINKER:--version-script=${exports}")
set_target_properties(ctu-shared PROPERTIES
  OUTPUT_NAME ctu VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS "${exports}" LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

file(RELATIVE_PATH lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/ctu.pc.in" ctu.pc @ONLY)

set(installed ctu ctu-shared mkfs.ctfs fsck.ctfs inspect.ctfs)
install(TARGETS ${installed})
install(DIRECTORY libctu/include/ TYPE INCLUDE)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/ctu.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES examples/hello.c DESTINATION "${CMAKE_INSTALL_DOCDIR}/examples")

# Who may use the module. udev and systemd look in lib/, under /usr and /usr/local.
install(FILES install/70-ctfs.rules DESTINATION lib/udev/rules.d COMPONENT udev)
install(FILES install/ctfs.sysusers DESTINATION lib/sysusers.d RENAME ctfs.conf COMPONENT udev)

if(TARGET ctfs-run)
  # ctfs-run looks in ../lib, whatever the distribution calls its own folder of libraries.
  install(TARGETS ctfs-run ctfs-preload LIBRARY DESTINATION lib)
  list(APPEND installed ctfs-run ctfs-preload)
endif()

add_custom_target(ctfs)
add_dependencies(ctfs ${installed})

# The tests build the example against an installed copy. This gives clang-tidy a command for it.
add_executable(ctu-hello EXCLUDE_FROM_ALL examples/hello.c)
target_link_libraries(ctu-hello PRIVATE ctu)
