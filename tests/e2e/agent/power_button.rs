//! A real press takes a virtual machine: see `make test-acpi`.

use super::*;

#[tokio::test]
async fn the_agent_says_once_whether_it_has_a_power_button_and_marks_either_way() {
    let machine = Machine::new("button", Cloud::Gcp).await;
    let agent = machine.start_ready().await;
    machine.mock.raise(json!({})).await;
    machine.marked("preempted").await;
    assert_eq!(count_logged(&agent, "the power button"), 1);
}
