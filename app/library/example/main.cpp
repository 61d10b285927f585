#include <iostream>
#include <tensorgraft.h>

int main(int argc, char **argv) // SOURCE RECIPE OUTPUT
{
    namespace tg = tensorgraft::v1;
    if (argc != 4)
        return 2;
    const tg::Checkpoint source = tg::open(argv[1]);
    const tg::Report written = tg::convert(tg::plan(source, {{"recipe", argv[2]}}), argv[3]);
    std::cerr << written.messages();
    return written.ok() && tg::diff(source, tg::open(argv[3]), {{"recipe", argv[2]}}).ok() ? 0 : 1;
}
