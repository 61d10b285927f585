# The parity check, for the whole project and for the small one in this folder.
add_executable(gpu_parity ${CMAKE_CURRENT_LIST_DIR}/gpu_parity.cpp)
target_include_directories(gpu_parity PRIVATE ${CMAKE_CURRENT_LIST_DIR}/../../..)
target_link_libraries(gpu_parity PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(gpu_parity tensorgraft-compute)
add_test(NAME gpu_parity
         COMMAND gpu_parity $<TARGET_FILE:tensorgraft-compute> ${CMAKE_CURRENT_LIST_DIR}/model.pt)
set_tests_properties(gpu_parity PROPERTIES LABELS compute SKIP_RETURN_CODE 77)
