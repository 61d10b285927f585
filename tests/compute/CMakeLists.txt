add_library(full-gpu-module MODULE full_gpu_module.cpp)
target_include_directories(full-gpu-module PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(full-gpu-module PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(full-gpu-module PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
