#include "widgets/recipe/op_form.h"

#include "core/edit/op_arguments.h"
#include "core/ops/op.h"
#include "widgets/common/plain_text.h"
#include "widgets/recipe/value_field.h"

#include <QFormLayout>
#include <QLabel>

namespace tensorgraft {
namespace {

QString withoutMarkdown(std::string_view text)
{
    return displayText(text).remove('`');
}

} // namespace

QString describeOp(const std::string &name)
{
    return withoutMarkdown(findOp(name).description);
}

OpForm::OpForm(const OpStep &step, QWidget *parent) : QWidget(parent), m_step(step)
{
    auto *layout = new QFormLayout(this);
    layout->setContentsMargins({});
    layout->setVerticalSpacing(3);
    const auto addField = [&](const QString &name, ValueField *field, const QString &help) {
        QLabel *label = plainLabel(name);
        label->setToolTip(plainToolTip(help));
        field->setToolTip(label->toolTip());
        layout->addRow(label, field);
        connect(field, &ValueField::committed, this, [this, name] {
            settlePreset(name.toStdString());
            emit committed();
        });
        connect(field, &ValueField::typed, this, &OpForm::typed);
    };

    const Op &op = findOp(step.name);
    for (const OpArgument &argument : op.arguments) {
        const Value *given = step.arguments.find(argument.name);
        const bool isFlag = argument.type == OpArgument::Type::Boolean;
        const QString name = displayText(argument.name);
        auto *field =
            new ValueField(name, given ? *given : Value(),
                           isFlag ? Value::List{true, false} : Value::listOf(argument.choices).asList(),
                           argument.type == OpArgument::Type::Text, argument.fallback);
        addField(argument.required ? name + " *" : name, field, withoutMarkdown(argument.description));
        m_fields.emplace_back(argument.name, field);
    }
    if (!op.takesSizes)
        return;
    Value sizes;
    for (const Field &field : step.arguments.isMap() ? step.arguments.asMap() : Value::Map()) {
        if (!op.findArgument(field.name))
            sizes.set(field.name, field.value);
    }
    m_sizes = new ValueField(tr("sizes"), sizes, {}, false);
    addField(tr("sizes"), m_sizes, tr("The sizes of named axes, such as {h: 12, two: 2}."));
}

void OpForm::settlePreset(const std::string &changed)
{
    OpStep given{m_step.name};
    for (const auto &[name, field] : m_fields) {
        // A field that cannot be read yet is told of when the form is applied.
        if (field->isReadable() && !field->value().isNull())
            given.arguments.set(name, field->value());
    }
    const OpStep settled = withPresetSettled(given, changed);
    for (const auto &[name, field] : m_fields) {
        const Value *value = settled.arguments.find(name);
        const Value *old = given.arguments.find(name);
        if (value && old ? *value != *old : value != old)
            field->setValue(value ? *value : Value());
    }
}

OpStep OpForm::step() const
{
    OpStep step = m_step;
    step.arguments = {};
    for (const auto &[name, field] : m_fields) {
        if (Value value = field->value(); !value.isNull())
            step.arguments.set(name, std::move(value));
    }
    if (const Value sizes = m_sizes ? m_sizes->value() : Value(); !sizes.isNull()) {
        for (const Field &size : sizes.asMap())
            step.arguments.set(size.name, size.value);
    }
    return step;
}

} // namespace tensorgraft
