# NCCL among the GPUs of one process. libgroupcomm-ml loads it for a kvstore of type nccl.
add_library(groupcomm-ml-nccl MODULE clique.c)
target_include_directories(groupcomm-ml-nccl PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(groupcomm-ml-nccl PRIVATE GROUPCOMM_VERSION="${PROJECT_VERSION}")
target_link_libraries(groupcomm-ml-nccl PRIVATE groupcomm gc-cuda-and-nccl)
set_target_properties(groupcomm-ml-nccl PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS groupcomm-ml-nccl LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
