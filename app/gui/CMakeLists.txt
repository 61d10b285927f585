find_package(Qt6 REQUIRED COMPONENTS Widgets)

add_executable(tensorgraft-gui main.cpp)
target_link_libraries(tensorgraft-gui PRIVATE tensorgraft-widgets tensorgraft-allocator)

# Help shows the manual from inside the program, since minimal systems leave out share/doc.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md ${PROJECT_SOURCE_DIR}/docs/images/*.png)
qt_add_resources(tensorgraft-gui manual PREFIX /manual BASE ${PROJECT_SOURCE_DIR}
                 FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md ${pages})
