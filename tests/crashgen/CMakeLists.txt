crashgen_add_recorded(toy-recorded ROOT "${PROJECT_SOURCE_DIR}"
                      SOURCES toy.c "${CTFS_REF_IMPL_DIR}/ctk/pm.c" INCLUDES ${CTFS_INCLUDE_DIRS})
add_executable(toy-worker toy_subject.cpp)
target_link_libraries(toy-worker PRIVATE crashgen_worker)
