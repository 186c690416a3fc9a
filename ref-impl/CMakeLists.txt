file(GLOB_RECURSE sources CONFIGURE_DEPENDS ctk/*.c libctu/*.c)
set(include_dirs "${CMAKE_CURRENT_SOURCE_DIR}/libctu/include" "${CMAKE_CURRENT_SOURCE_DIR}")
set(CTFS_INCLUDE_DIRS "${include_dirs}" PARENT_SCOPE)

add_library(ctu STATIC ${sources})
target_include_directories(ctu PUBLIC ${include_dirs})
target_compile_options(ctu PRIVATE -fno-strict-aliasing -fno-semantic-interposition)
# GCC would save the same registers around each call in quick.h, which is short of stores.
target_compile_options(ctu PRIVATE $<$<C_COMPILER_ID:GNU>:-fno-caller-saves>)
target_link_libraries(ctu PUBLIC Threads::Threads)
if(CTFS_SANITIZE)
  target_compile_options(ctu PUBLIC -fsanitize=${CTFS_SANITIZE} -fno-sanitize-recover=all)
  target_compile_options(ctu PRIVATE -UNDEBUG)
  target_link_options(ctu PUBLIC -fsanitize=${CTFS_SANITIZE})
endif()

foreach(tool mkfs fsck inspect)
  add_executable(${tool}.ctfs tools/${tool}.c)
  target_link_libraries(${tool}.ctfs PRIVATE ctu)
endforeach()
target_sources(inspect.ctfs PRIVATE tools/inspect_views.c)

# A sanitizer's runtime must come first in a process, so it cannot be brought in by a preload.
if(NOT CTFS_SANITIZE)
  add_subdirectory(preload)
endif()

include(install/install.cmake)
