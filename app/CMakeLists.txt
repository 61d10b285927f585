find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(tensorgraft ${sources})
target_link_libraries(tensorgraft PRIVATE tensorgraft-core CLI11::CLI11)

# All that `./dev run` needs.
add_custom_target(tensorgraft-programs DEPENDS tensorgraft)
if(TENSORGRAFT_COMPUTE)
    add_dependencies(tensorgraft-programs tensorgraft-compute)
endif()
if(TENSORGRAFT_GUI AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/gui)
    add_subdirectory(gui)
    add_dependencies(tensorgraft-programs tensorgraft-gui)
endif()
