import { field, input } from "../ui/forms.js";

/** For the name of a book or an agent that gives the model a tool, since providers take only such names. */
export function toolNameField(value = "") {
  const control = input("name", { required: true, pattern: "[A-Za-z0-9_\\-]{1,64}", value });
  return field("Name", control, "Letters, digits, - and _. If the model gets a tool for it, that has this name.");
}
