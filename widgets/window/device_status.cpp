#include "widgets/window/device_status.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "widgets/common/plain_text.h"

#include <QProcess>

namespace tensorgraft {
namespace {

/// Lets the window come up first.
constexpr int delayMs = 500;

Value askDoctor(const QString &device, const Context &context)
{
    QProcess doctor;
    doctor.start(QString::fromStdString(programPath("tensorgraft")),
                 {"doctor", "--json", "--device", device});
    while (!doctor.waitForFinished(20) && doctor.state() != QProcess::NotRunning) {
        if (context.stop.stop_requested())
            doctor.kill();
    }
    if (doctor.error() == QProcess::FailedToStart || doctor.exitStatus() == QProcess::CrashExit)
        throw Error(doctor.errorString().toStdString());
    return parseJson(doctor.readAllStandardOutput().toStdString());
}

std::string summaryOf(const Value &report)
{
    const Value &version = report.at("libraries").at("libtorch");
    const std::string lead = version.isNull() ? "" : "LibTorch " + version.asText() + " · ";
    if (report.at("device").isNull())
        return lead + report.at("problems").asList().at(0).at("message").asText();
    const std::string &device = report.at("device").asText();
    if (device == "cpu")
        return lead + "CPU · no GPU is in use: " + report.at("why_no_gpu").asText();
    return lead + device + " · " + report.at("gpus").asList().at(0).asText();
}

} // namespace

DeviceStatus::DeviceStatus(QWidget *parent) : ElidedLabel(Look::Quiet, parent)
{
    setAccessibleName(tr("Device status"));
    setContentsMargins(6, 0, 6, 0);
    m_askSoon.setSingleShot(true);
    m_askSoon.setInterval(delayMs);
    connect(&m_askSoon, &QTimer::timeout, this, [this] {
        m_runner.start(
            [device = m_device](const Context &context) { return summaryOf(askDoctor(device, context)); },
            [this](const Outcome<std::string> &outcome) {
                setText(displayText(
                    outcome.value.value_or("The device is not known: " + outcome.error.toStdString())));
            });
    });
    setDevice("auto");
}

void DeviceStatus::setDevice(const QString &device)
{
    if (std::exchange(m_device, device) == device)
        return;
    m_runner.cancel();
    setText(tr("Looking for LibTorch and a GPU…"));
    m_askSoon.start();
}

} // namespace tensorgraft
