# ctk and the core of libctu touch the world only through pm.h and ctu_env.h, so a recorder can
# compile them again with its own hooks. libctu/host holds what they run on in a real process.
file(GLOB core_sources CONFIGURE_DEPENDS ctk/*.c libctu/*.c)
file(GLOB host_sources CONFIGURE_DEPENDS libctu/host/*.c)
set(include_dirs "${CMAKE_CURRENT_SOURCE_DIR}/libctu/include" "${CMAKE_CURRENT_SOURCE_DIR}")

set(CTFS_CORE_SOURCES "${core_sources}" PARENT_SCOPE)
set(CTFS_INCLUDE_DIRS "${include_dirs}" PARENT_SCOPE)

add_library(ctu STATIC ${core_sources} ${host_sources})
target_include_directories(ctu PUBLIC ${include_dirs})
target_compile_options(ctu PRIVATE -fno-strict-aliasing -fno-semantic-interposition)
# GCC would save the same registers around each call in quick.h, which is short of stores.
target_compile_options(ctu PRIVATE $<$<C_COMPILER_ID:GNU>:-fno-caller-saves>)
target_link_libraries(ctu PUBLIC Threads::Threads)
if(CTFS_SANITIZE)
  target_compile_options(ctu PUBLIC -fsanitize=${CTFS_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(ctu PUBLIC -fsanitize=${CTFS_SANITIZE})
endif()

foreach(tool mkfs fsck)
  add_executable(${tool}.ctfs tools/${tool}.c)
  target_link_libraries(${tool}.ctfs PRIVATE ctu)
endforeach()

# A sanitizer's runtime must come first in a process, so it cannot be brought in by a preload.
if(NOT CTFS_SANITIZE)
  add_subdirectory(preload)
endif()

include(install/install.cmake)
