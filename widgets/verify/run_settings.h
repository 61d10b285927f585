#pragma once

#include "core/jobs/distill.h"

#include <QString>

namespace tensorgraft {

/// The Verify view's form, as it was typed. The functions throw Error, naming the field.
struct RunSettings {
    enum class Inputs { Example, Prompt, Random, File, Images };

    struct ModelFields {
        QString model;
        QString weights;
        QString root;
        QString output;
        /// Of its inputs. The student's may be empty, for the teacher's.
        QString inputFile;
        QString inputKeys;
        QString imageSize;
        bool trustsCode = false;
    };

    /// With `teacherIsStored`, its `model` is a file of outputs.
    ModelFields teacher;
    bool teacherIsStored = false;
    ModelFields student;
    bool studentIsPlanned = false;

    Inputs inputs = Inputs::Example;
    QString prompt;
    QString shapes;
    /// One path a line.
    QString images;
    bool crops = true;
    QString mean;
    QString deviation;

    int seed = 0;
    int batchSize = 1;
    QString atol;
    QString rtol;
    QString python;
    /// Kinds of problem.
    QString allow;

    int steps = 1;
    QString learningRate;
    QString weightDecay;
    bool usesKl = false;
    QString temperature;
    int heldOutPercent = 0;
    QString freeze;

    /// Reads the images, so it is for a worker.
    jobs::TrialRequest trial(bool hasStudent, const Context &context) const;
    Tolerance tolerance() const;
    Training training() const;
};

} // namespace tensorgraft
