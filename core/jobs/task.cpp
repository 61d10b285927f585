#include "core/jobs/task.h"

namespace tensorgraft::jobs {

Value jsonOf(const TaskReport &)
{
    return {};
}

void runTask(const ConvertRequest &, const InputFiles &, const Checkpoint *, Log &, ConvertResult &)
{
    throw Error("--part is not supported yet");
}

} // namespace tensorgraft::jobs
