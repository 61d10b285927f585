add_library(pretend-gpu-module MODULE pretend_gpu_module.cpp)
target_include_directories(pretend-gpu-module PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(pretend-gpu-module PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(pretend-gpu-module PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(TENSORGRAFT_COMPUTE)
    include(parity/check.cmake)
endif()
