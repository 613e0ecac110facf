"""These services keep the webhooks, their payloads and their queue of deliveries."""
