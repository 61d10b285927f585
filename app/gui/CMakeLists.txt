find_package(Qt6 REQUIRED COMPONENTS Widgets)

add_executable(tensorgraft-gui main.cpp)
target_link_libraries(tensorgraft-gui PRIVATE tensorgraft-widgets tensorgraft-allocator)
