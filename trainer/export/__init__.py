"""Write a trained model in the formats that other tools take, and check each one."""
